# A Furuta pendulum swings its pole up by turning its arm, and balances it.
/**:
  ros__parameters:
    robot:
      urdf: ../urdf/furuta.urdf
      joints: [turntable, pole]
      actuated: [turntable]
      adds_gravity: false
    goal: {position: [0.0, 0.0]}
    cost: {position: [5.0, 20.0], velocity: 0.1, effort: 2.0}
    mpc: {horizon: 100, dt: 0.01, rate: 200}
    simulation: {start: [0.0, 3.141592653589793], duration: 6}
