# A two-link arm swings up from hanging and balances, with a motor at its elbow alone.
/**:
  ros__parameters:
    robot:
      urdf: ../urdf/acrobot.urdf
      joints: [shoulder, elbow]
      actuated: [elbow]
      adds_gravity: false
    goal: {position: [0.0, 0.0]}
    cost: {position: [20.0, 2.0], velocity: 0.2, effort: 0.2}
    mpc: {horizon: 100, dt: 0.02, rate: 200, integrator: rk4}
    simulation: {start: [3.141592653589793, 0.0], duration: 8}
