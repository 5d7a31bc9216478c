<?xml version="1.0" encoding="UTF-8"?>
<!-- For the forecaster, when the camera's driver may be on Fast DDS's defaults. That driver's shared-memory segment is
     smaller than one image, and nothing on our side can enlarge it. So we offer only UDP addresses, and the images
     arrive in a socket buffer whose size is ours to set. Linux caps it at net.core.rmem_max.
     Announcements are as frequent as in fastdds.xml. Fast DDS 2 and 3 both read this file. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_images</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="ego_forecast" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_images</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
      <listenSocketBufferSize>4194304</listenSocketBufferSize>
      <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
