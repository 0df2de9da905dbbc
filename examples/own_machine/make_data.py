"""Write the example's tables: one simulated discharge, exported as a laboratory might."""

from pathlib import Path

import numpy as np

from blindfit import load_machine
from blindfit.machine.scenario import Scenario
from blindfit.physics.simulator.shot import simulate_shot

HERE = Path(__file__).parent
NOTE = "# Simulated by make_data.py. These are not measurements."


def save(path, headings, columns):
    header = f"{NOTE}\n{','.join(headings)}"
    np.savetxt(path, np.column_stack(columns), "%.5g", ",", header=header, comments="")


brief = Scenario(ramp_up=0.2, flat_top=0.3, ramp_down=0.15, frame_step=0.02, thomson=[{"rate": 50}])
machine = load_machine(HERE / "wren.toml").model_copy(update={"scenario": brief})
shot = simulate_shot(machine, seed=1, rate=400)
folder = HERE / "shot_1042"
folder.mkdir(exist_ok=True)

time = shot.ip.time
signals = {"Ip": shot.ip, "TF": shot.toroidal_field, **shot.coils}
save(
    folder / "currents.csv",
    ["time [s]", *(f"{name} [kA]" for name in signals)],
    [time, *(np.interp(time, s.time, s.values) * s.scale / 1e3 for s in signals.values())],
)

(thomson,) = shot.thomson
pulse, channel = np.nonzero(thomson.te > 0)
save(
    folder / "thomson.csv",
    ["time [ms]", "channel", "Te [eV]", "ne [1e19 m^-3]"],
    [
        thomson.time[pulse] * 1e3,
        channel + 1,
        thomson.te[pulse, channel],
        thomson.ne[pulse, channel] / 1e19,
    ],
)

save(
    HERE / "truth.csv",
    ["time [s]", "q95", "beta_n"],
    [shot.time, shot.truth.q95, shot.truth.beta_n],
)
