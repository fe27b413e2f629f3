<!-- What ValveTilted fixes to the mount of valve.xml: a panel behind the pipe, with a hinge. -->
<mujoco model="valve panel">
  <default>
    <default class="trim">
      <geom type="cylinder" contype="0" conaffinity="0" material="dark_steel"/>
    </default>
  </default>

  <asset>
    <material name="panel_paint" rgba="0.62 0.7 0.76 1" specular="0.15" emission="0.3"/>
    <material name="dark_steel" rgba="0.27 0.29 0.33 1" specular="0.5"/>
  </asset>

  <worldbody>
    <body name="panel" pos="0 0 -0.138">
      <geom name="panel" type="box" size="0.15 0.22 0.008" material="panel_paint"/>
      <geom class="trim" size="0.008 0.012" pos="0.125 0.195 0"/>
      <geom class="trim" size="0.008 0.012" pos="-0.125 0.195 0"/>
      <geom class="trim" size="0.008 0.012" pos="0.125 -0.195 0"/>
      <geom class="trim" size="0.008 0.012" pos="-0.125 -0.195 0"/>
      <geom class="trim" size="0.024" fromto="0 -0.07 -0.032 0 0.07 -0.032"/>
    </body>
  </worldbody>
</mujoco>
