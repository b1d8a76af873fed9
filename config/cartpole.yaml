# A cart swings its pole up from hanging, and balances it. The pole is upright at angle 0.
/**:
  ros__parameters:
    robot:
      urdf: ../urdf/cartpole.urdf
      joints: [slider, pole]
      actuated: [slider]
      adds_gravity: false
    goal: {position: [0.0, 0.0]}
    cost: {position: [10.0, 50.0], velocity: 0.1, effort: 0.01}
    policy: {structure: time_varying}
    mpc: {horizon: 50, dt: 0.02, rate: 200}
    controller: {rate: 1000}
    simulation: {start: [0.0, 3.14], duration: 8}
