# The ros2_control side of gz_control.yaml. Read against gz_ros2_control's source, and not run.
controller_manager:
  ros__parameters:
    update_rate: 1000
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    effort_controller:
      type: forward_command_controller/ForwardCommandController

effort_controller:
  ros__parameters:
    joints: [slider]
    interface_name: effort
