# The ros2_control side of impedance_arm.yaml. Never run on a robot.
#   ros2 run controller_manager spawner joint_state_broadcaster
#   ros2 run controller_manager spawner joint{1..7}_controller --inactive
controller_manager:
  ros__parameters:
    update_rate: 500
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    joint1_controller:
      type: forward_command_controller/MultiInterfaceForwardCommandController
    joint2_controller:
      type: forward_command_controller/MultiInterfaceForwardCommandController
    joint3_controller:
      type: forward_command_controller/MultiInterfaceForwardCommandController
    joint4_controller:
      type: forward_command_controller/MultiInterfaceForwardCommandController
    joint5_controller:
      type: forward_command_controller/MultiInterfaceForwardCommandController
    joint6_controller:
      type: forward_command_controller/MultiInterfaceForwardCommandController
    joint7_controller:
      type: forward_command_controller/MultiInterfaceForwardCommandController

joint1_controller:
  ros__parameters: {joint: joint1, interface_names: [effort, position, velocity, kp, kd]}
joint2_controller:
  ros__parameters: {joint: joint2, interface_names: [effort, position, velocity, kp, kd]}
joint3_controller:
  ros__parameters: {joint: joint3, interface_names: [effort, position, velocity, kp, kd]}
joint4_controller:
  ros__parameters: {joint: joint4, interface_names: [effort, position, velocity, kp, kd]}
joint5_controller:
  ros__parameters: {joint: joint5, interface_names: [effort, position, velocity, kp, kd]}
joint6_controller:
  ros__parameters: {joint: joint6, interface_names: [effort, position, velocity, kp, kd]}
joint7_controller:
  ros__parameters: {joint: joint7, interface_names: [effort, position, velocity, kp, kd]}
