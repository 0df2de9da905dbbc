"""Coordinate conventions, as numbered by Sauter and Medvedev, CPC 184, 293 (2013)."""

import math
from typing import NamedTuple

from blindfit.runtime.errors import InputError

# σ_Bp, σ_RφZ and σ_ρθφ of COCOS 1 to 8. Adding 10 takes the flux from Wb/rad to Wb.
_SIGNS = {
    1: (1, 1, 1),
    2: (1, -1, 1),
    3: (-1, 1, -1),
    4: (-1, -1, -1),
    5: (1, 1, -1),
    6: (1, -1, -1),
    7: (-1, 1, 1),
    8: (-1, -1, 1),
}


class Factors(NamedTuple):
    """What multiplies each quantity of a plasma with positive current and field.

    `psi` multiplies the flux (Wb/rad) that peaks on the axis.
    """

    psi: float
    ip: int
    field: int
    q: int


def factors(cocos: int, ip_sign: int, bt_sign: int) -> Factors:
    """The signs given are positive for anticlockwise, seen from above."""
    if cocos not in (*_SIGNS, *(number + 10 for number in _SIGNS)):
        raise InputError(f"there is no COCOS {cocos}. Choose 1 to 8, or 11 to 18.")
    poloidal, toroidal, helical = _SIGNS[cocos % 10]
    ip, field = toroidal * ip_sign, toroidal * bt_sign
    psi = -poloidal * ip * (2 * math.pi if cocos > 10 else 1.0)
    return Factors(psi, ip, field, helical * ip * field)
