# The ros2_control side of so100.yaml. Never run on the robot.
#   ros2 run controller_manager spawner joint_state_broadcaster
#   ros2 run controller_manager spawner position_controller --inactive
controller_manager:
  ros__parameters:
    update_rate: 50
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    position_controller:
      type: forward_command_controller/ForwardCommandController

position_controller:
  ros__parameters:
    joints: [shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll]
    interface_name: position
