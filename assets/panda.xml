<!-- A Franka Emika Panda with its hand. Frames and ranges are Franka's published ones. The links'
     inertias are those that Gaz et al. (2019) identified. The meshes are read from the installed
     gymnasium-robotics. -->
<mujoco model="panda">
  <compiler angle="radian"/>

  <default>
    <default class="shell">
      <geom type="mesh" material="white" contype="0" conaffinity="0"/>
    </default>
    <default class="hull">
      <geom type="mesh" group="3"/>
    </default>
    <default class="pad">
      <geom type="box" group="3" condim="4" friction="1 0.02 0.001"/>
      <joint type="slide" axis="0 1 0" range="0 0.04"/>
    </default>
  </default>

  <asset>
    <material name="white" rgba="0.9 0.9 0.89 1" specular="0.4" emission="0.15"/>
    <material name="black" rgba="0.2 0.21 0.23 1" specular="0.3"/>
    <mesh name="link0" file="visual/link0.stl"/>
    <mesh name="link0_hull" file="collision/link0.stl"/>
    <mesh name="link1" file="visual/link1.stl"/>
    <mesh name="link1_hull" file="collision/link1.stl"/>
    <mesh name="link2" file="visual/link2.stl"/>
    <mesh name="link2_hull" file="collision/link2.stl"/>
    <mesh name="link3" file="visual/link3.stl"/>
    <mesh name="link3_hull" file="collision/link3.stl"/>
    <mesh name="link4" file="visual/link4.stl"/>
    <mesh name="link4_hull" file="collision/link4.stl"/>
    <mesh name="link5" file="visual/link5.stl"/>
    <mesh name="link5_hull" file="collision/link5.stl"/>
    <mesh name="link6" file="visual/link6.stl"/>
    <mesh name="link6_hull" file="collision/link6.stl"/>
    <mesh name="link7" file="visual/link7.stl"/>
    <mesh name="link7_hull" file="collision/link7.stl"/>
    <mesh name="hand" file="visual/hand.stl"/>
    <mesh name="hand_hull" file="collision/hand.stl"/>
    <mesh name="finger" file="visual/finger.stl"/>
  </asset>

  <worldbody>
    <body name="link0">
      <geom class="shell" mesh="link0"/>
      <geom class="hull" mesh="link0_hull" name="link0"/>
      <body name="link1" pos="0 0 0.333">
        <joint name="joint1" range="-2.8973 2.8973"/>
        <inertial mass="4.970684" pos="0.003875 0.002081 -0.04762"
                  fullinertia="0.70337 0.70661 0.009117 -0.000139 0.006772 0.019169"/>
        <geom class="shell" mesh="link1"/>
        <geom class="hull" mesh="link1_hull" name="link1"/>
        <body name="link2" quat="1 -1 0 0">
          <joint name="joint2" range="-1.7628 1.7628"/>
          <inertial mass="0.646926" pos="-0.003141 -0.02872 0.003495"
                    fullinertia="0.007962 0.02811 0.025995 -0.003925 0.010254 0.000704"/>
          <geom class="shell" mesh="link2"/>
          <geom class="hull" mesh="link2_hull" name="link2"/>
          <body name="link3" pos="0 -0.316 0" quat="1 1 0 0">
            <joint name="joint3" range="-2.8973 2.8973"/>
            <inertial mass="3.228604" pos="0.027518 0.039252 -0.066502"
                      fullinertia="0.037242 0.036155 0.01083 -0.004761 -0.011396 -0.012805"/>
            <geom class="shell" mesh="link3"/>
            <geom class="hull" mesh="link3_hull" name="link3"/>
            <body name="link4" pos="0.0825 0 0" quat="1 1 0 0">
              <joint name="joint4" range="-3.0718 -0.0698"/>
              <inertial mass="3.587895" pos="-0.05317 0.104419 0.027454"
                        fullinertia="0.025853 0.019552 0.028323 0.007796 -0.001332 0.008641"/>
              <geom class="shell" mesh="link4"/>
              <geom class="hull" mesh="link4_hull" name="link4"/>
              <body name="link5" pos="-0.0825 0.384 0" quat="1 -1 0 0">
                <joint name="joint5" range="-2.8973 2.8973"/>
                <inertial mass="1.225946" pos="-0.011953 0.041065 -0.038437"
                          fullinertia="0.035549 0.029474 0.008627 -0.002117 -0.004037 0.000229"/>
                <geom class="shell" mesh="link5"/>
                <geom class="hull" mesh="link5_hull" name="link5"/>
                <body name="link6" quat="1 1 0 0">
                  <joint name="joint6" range="-0.0175 3.7525"/>
                  <inertial mass="1.666555" pos="0.060149 -0.014117 -0.010517"
                            fullinertia="0.001964 0.004354 0.005433 0.000109 -0.001158 0.000341"/>
                  <geom class="shell" mesh="link6"/>
                  <geom class="hull" mesh="link6_hull" name="link6"/>
                  <body name="link7" pos="0.088 0 0" quat="1 1 0 0">
                    <joint name="joint7" range="-2.8973 2.8973"/>
                    <inertial mass="0.735522" pos="0.010517 -0.004252 0.061597"
                              fullinertia="0.012516 0.010027 0.004815 -0.000428 -0.001196 -0.000741"/>
                    <geom class="shell" mesh="link7" material="black"/>
                    <geom class="hull" mesh="link7_hull" name="link7"/>
                    <body name="hand" pos="0 0 0.107" axisangle="0 0 1 -0.7853981634">
                      <inertial mass="0.73" pos="-0.01 0 0.03" diaginertia="0.001 0.0025 0.0017"/>
                      <geom class="shell" mesh="hand"/>
                      <geom class="hull" mesh="hand_hull" name="hand"/>
                      <site name="tcp" pos="0 0 0.1034" rgba="0 0 0 0"/>
                      <body name="left_finger" pos="0 0 0.0584">
                        <joint class="pad" name="left_finger"/>
                        <inertial mass="0.015" pos="0 0 0" diaginertia="2.4e-6 2.4e-6 7.5e-7"/>
                        <geom class="shell" mesh="finger" material="black"/>
                        <geom class="pad" name="left_finger" pos="0 0.0076 0.0272" size="0.00875 0.0076 0.0272"/>
                      </body>
                      <body name="right_finger" pos="0 0 0.0584" quat="0 0 0 1">
                        <joint class="pad" name="right_finger"/>
                        <inertial mass="0.015" pos="0 0 0" diaginertia="2.4e-6 2.4e-6 7.5e-7"/>
                        <geom class="shell" mesh="finger" material="black"/>
                        <geom class="pad" name="right_finger" pos="0 0.0076 0.0272" size="0.00875 0.0076 0.0272"/>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
