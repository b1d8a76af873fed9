# The bridge's side of gz_bridge.yaml. Read against ros_gz_bridge's source, and not run.
#   ros2 run ros_gz_bridge parameter_bridge --ros-args -p config_file:=THIS
- ros_topic_name: /clock
  gz_topic_name: /clock
  ros_type_name: rosgraph_msgs/msg/Clock
  gz_type_name: gz.msgs.Clock
  direction: GZ_TO_ROS
- ros_topic_name: joint_states
  gz_topic_name: /model/cartpole/joint_state
  ros_type_name: sensor_msgs/msg/JointState
  gz_type_name: gz.msgs.Model
  direction: GZ_TO_ROS
- ros_topic_name: slider/cmd_force
  gz_topic_name: /model/cartpole/joint/slider/cmd_force
  ros_type_name: std_msgs/msg/Float64
  gz_type_name: gz.msgs.Double
  direction: ROS_TO_GZ
  subscriber_queue: 1
