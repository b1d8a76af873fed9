# A cart-pole swings up although its masses, friction and delay are unknown, and its only sensors
# are position encoders. To try it on many such robots, run:
#   lqbr simulate cartpole_uncertain --trials 20
/**:
  ros__parameters:
    robot:
      urdf: ../urdf/cartpole.urdf
      joints: [slider, pole]
      actuated: [slider]
      adds_gravity: false
      links: [cart, rod]
      delay: 0.015
    # Each range is a minimum and a maximum. Friction has one range for each joint.
    uncertain: {link_mass: [0.6, 1.4], friction: [0.0, 1.0, 0.0, 0.0], delay: [0.0, 0.03]}
    goal: {position: [0.0, 0.0]}
    cost: {position: [10.0, 50.0], velocity: 0.1, effort: 0.1}
    mpc: {horizon: 50, dt: 0.02, rate: 200, models: 8}
    estimator:
      position_noise: [3.0e-5, 4.4e-4]  # one encoder count divided by sqrt(12)
    simulation:
      start: [0.0, 3.14]
      duration: 8
      link_mass: [1.3, 0.7]
      friction: [0.5, 0.0]
      delay: 0.025
      resolution: [1.0e-4, 1.534e-3]
      sends_velocity: false
      tolerance: [0.2, 0.1]
