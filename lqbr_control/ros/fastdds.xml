<?xml version="1.0"?>
<!-- Fast DDS 3.2 can crash in its type-lookup thread while a process joins or leaves. ROS matches
     types by name, so the lookup is not needed. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <participant profile_name="lqbr_control" is_default_profile="true">
      <rtps>
        <propertiesPolicy>
          <properties>
            <property><name>fastdds.type_propagation</name><value>registration_only</value></property>
          </properties>
        </propertiesPolicy>
      </rtps>
    </participant>
  </profiles>
</dds>
