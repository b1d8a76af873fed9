# A Universal Robots e-Series arm in position mode, under ur_robot_driver: see ur_controllers.yaml.
# Tried against a simulated drive only, never on the robot.
/**:
  ros__parameters:
    robot:
      urdf: ""  # the driver's robot_description topic
      joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint,
               wrist_1_joint, wrist_2_joint, wrist_3_joint]
      adds_gravity: true
      # The URDF has no motors. These are guesses for a UR5e, on the low side.
      rotor_inertia: [0.8, 0.8, 0.8, 0.1, 0.1, 0.1]
      servo_lag: 0.03  # the driver's servoj_lookahead_time, as a first guess
      delay: 0.004
    limits: {velocity: 1.0}
    cost: {position: 100.0, velocity: 1.0, effort: 0.01}
    mpc: {rate: 125}
    controller: {rate: 500, tracking_error: 0.2}
    drive:
      mode: position
      command_topic: forward_position_controller/commands
      forward_controller: forward_position_controller
      stop_controller: scaled_joint_trajectory_controller  # after Kilted, without `scaled_`
    simulation: {start: [0.0, -1.0, 1.2, -0.5, 0.3, 0.0]}
