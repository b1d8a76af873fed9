# The 7-joint arm is handed 3 kg on its way to the goal, and estimates that mass as it moves.
# `uncertain` is all that the controller is told, and `simulation` holds the true values.
/**:
  ros__parameters:
    robot:
      urdf: ../urdf/arm.urdf
      rotor_inertia: [0.4, 0.4, 0.3, 0.3, 0.1, 0.1, 0.05]
      adds_gravity: false
      payload_frame: tool
    uncertain: {payload_mass: [0.0, 5.0], payload_centre: 0.1, delay: [0.0, 0.008]}
    goal:
      frame: tool
      frame_position: [0.45, 0.3, 0.3]
      frame_orientation: [0.0, 1.0, 0.0, 0.0]  # a quaternion x, y, z, w
    cost: {position: 100.0, velocity: 1.0, effort: 0.001, frame_position: 1000.0}
    mpc: {horizon: 50, dt: 0.01, rate: 200, models: 8}
    simulation:
      start: [0.0, 0.2, 0.0, 1.4, 0.0, 1.0, 0.0]
      duration: 4
      goal_speed: 0.6
      payload_mass: 3.0
      payload_centre: [0.02, -0.01, 0.05]
      payload_times: [0.5]  # s: when it is picked up
      delay: 0.004
