# The bundled arm on motors that take an effort, a position, a velocity and two gains, under a
# ros2_control driver with impedance_arm_controllers.yaml. Tried against a simulated drive only.
/**:
  ros__parameters:
    robot:
      urdf: ../../urdf/arm.urdf
      joints: [joint1, joint2, joint3, joint4, joint5, joint6, joint7]
      adds_gravity: false
      rotor_inertia: [0.4, 0.4, 0.3, 0.3, 0.1, 0.1, 0.05]
      delay: 0.002
    limits: {velocity: 1.0, stiffness: 500.0, damping: 5.0}  # the largest gains that the motors take
    cost: {position: 100.0, velocity: 1.0, effort: 0.001}
    mpc: {rate: 125}
    controller: {rate: 500, tracking_error: 0.2}
    drive:
      mode: impedance
      # One controller for each joint, so that its five numbers always act together.
      command_topic: "{joint}_controller/commands"
      forward_controller: "{joint}_controller"
      gain_interfaces: [kp, kd]
    simulation: {start: [0.0, 0.2, 0.0, 1.4, 0.0, 1.0, 0.0]}
