<?xml version="1.0" encoding="UTF-8"?>
<!-- For compressed images between machines. One lost packet loses a whole 64 KiB datagram, so datagrams are cut to fit
     a packet; and a lost one is asked for again within milliseconds, not after the default three seconds.
     Announcements are as frequent as in fastdds.xml.
     This file is for Fast DDS 2 (Humble, Jazzy). Version 3 renamed the three times; see fastdds3_network.xml. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>one_packet</transport_id>
      <type>UDPv4</type>
      <maxMessageSize>1440</maxMessageSize>
      <sendBufferSize>4194304</sendBufferSize>
      <receiveBufferSize>4194304</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="ego_forecast" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>one_packet</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
  <data_writer profile_name="prompt_writer" is_default_profile="true">
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
    <times>
      <heartbeatPeriod><sec>0</sec><nanosec>10000000</nanosec></heartbeatPeriod>
      <nackResponseDelay><sec>0</sec><nanosec>1000000</nanosec></nackResponseDelay>
    </times>
  </data_writer>
  <data_reader profile_name="prompt_reader" is_default_profile="true">
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
    <times>
      <heartbeatResponseDelay><sec>0</sec><nanosec>1000000</nanosec></heartbeatResponseDelay>
    </times>
  </data_reader>
</profiles>
