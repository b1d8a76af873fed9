from lqbr_control.optimize.trajectory.shift import shift_rows as shift_rows
