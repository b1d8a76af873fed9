# A Franka FR3 under franka_ros2, started with fr3_controllers.yaml.
# Tried against a simulated drive only, never on the robot.
/**:
  ros__parameters:
    robot:
      urdf: ""  # the driver's robot_description topic
      joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
      adds_gravity: true
      friction: 0.0  # the robot compensates that too
      # The URDF has no motors. These are guesses, on the low side, where gains come out softer.
      rotor_inertia: [0.15, 0.15, 0.15, 0.15, 0.05, 0.05, 0.05]
      delay: 0.002
    limits:
      effort_rate: 450.0  # the robot stops above 1000, and two commands can share its cycle
      velocity: 1.0
    cost: {position: 100.0, velocity: 1.0, effort: 0.01}
    controller: {rate: 1000, tracking_error: 0.2}
    drive:
      state_topic: franka/joint_states  # joint_states is a copy at 30 Hz
      command_topic: effort_controller/commands
      forward_controller: effort_controller
      stop_controller: hold_controller
    simulation: {start: [0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785], trip_rate: 1000.0}
