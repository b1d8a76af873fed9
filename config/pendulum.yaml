# A pendulum whose motor is too weak to lift it swings back and forth until it can balance upright.
/**:
  ros__parameters:
    robot:
      urdf: ../urdf/pendulum.urdf
      swinging: [hinge]
      adds_gravity: false
    goal: {position: [0.0]}
    cost: {position: 10.0, velocity: 0.1, effort: 0.1}
    mpc: {horizon: 120, dt: 0.02, rate: 100}
    simulation: {start: [3.141592653589793], duration: 6}
