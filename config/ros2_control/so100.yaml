# An SO-100 on its position servos, under a ros2_control driver with so100_controllers.yaml.
# The joints are named as in its makers' URDF. Tried against a simulated drive only.
/**:
  ros__parameters:
    robot:
      urdf: ""  # the driver's robot_description topic
      joints: [shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll]  # no gripper
      adds_gravity: false
      # The URDF's efforts are placeholders, and it has no motors. These are guesses.
      effort_limit: 1.5
      rotor_inertia: 0.02
      delay: 0.02  # one cycle of the serial bus
    limits: {velocity: 1.0}
    cost: {position: 100.0, velocity: 1.0, effort: 1.0}
    mpc: {dt: 0.02, rate: 50}
    controller: {rate: 50, state_timeout: 0.2, tracking_error: 0.3}
    estimator: {position_noise: 0.001, use_velocity: false}  # the encoders have 4096 steps
    drive: {mode: position}  # the servos hold their last position, so no stop controller is needed
    simulation: {start: [0.0, 1.5, -1.5, 0.0, 0.0]}
