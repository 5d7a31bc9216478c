<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds_network.xml for Fast DDS 3 (Kilted and later). The versions name the three times differently, and each
     rejects a whole file that has the other's names. Nothing else differs. -->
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
      <heartbeat_period><sec>0</sec><nanosec>10000000</nanosec></heartbeat_period>
      <nack_response_delay><sec>0</sec><nanosec>1000000</nanosec></nack_response_delay>
    </times>
  </data_writer>
  <data_reader profile_name="prompt_reader" is_default_profile="true">
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
    <times>
      <heartbeat_response_delay><sec>0</sec><nanosec>1000000</nanosec></heartbeat_response_delay>
    </times>
  </data_reader>
</profiles>
