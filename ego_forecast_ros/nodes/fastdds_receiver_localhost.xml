<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds_receiver.xml for when ROS is held to this host. ROS then adds a UDP transport that ignores
     listenSocketBufferSize, so one of our own, on the loopback interface alone, comes before it. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_images</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>loopback</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>4194304</receiveBufferSize>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="ego_forecast" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_images</transport_id>
        <transport_id>loopback</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
      <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
