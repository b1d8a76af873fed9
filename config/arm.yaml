# A 7-joint arm takes its tool to a point, with the tool pointing down.
/**:
  ros__parameters:
    robot:
      urdf: ../urdf/arm.urdf
      rotor_inertia: [0.4, 0.4, 0.3, 0.3, 0.1, 0.1, 0.05]
      adds_gravity: false
    goal:
      frame: tool
      frame_position: [0.45, 0.3, 0.3]
      frame_orientation: [0.0, 1.0, 0.0, 0.0]  # a quaternion x, y, z, w
    cost: {position: 100.0, velocity: 1.0, effort: 0.001, frame_position: 1000.0}
    mpc: {horizon: 50, dt: 0.01, rate: 200}
    simulation: {start: [0.0, 0.2, 0.0, 1.4, 0.0, 1.0, 0.0], duration: 4}
