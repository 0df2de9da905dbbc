"""Result files: the submission layout, NetCDF, G-EQDSK and IMAS."""
