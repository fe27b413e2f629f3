<!-- A six-joint arm. Each of its fingers is a four-bar linkage, and one motor drives both. -->
<mujoco model="heron">
  <default>
    <joint axis="0 1 0" damping="0.5"/>
    <geom type="capsule" density="500" rgba="0.85 0.87 0.9 1"/>
    <default class="motor">
      <geom type="cylinder" rgba="0.1 0.45 0.55 1"/>
    </default>
    <default class="linkage">
      <joint axis="1 0 0" damping="0.001"/>
      <geom type="box" size="0.008 0.003 0.03" pos="0 0 0.03" mass="0.008" rgba="0.3 0.3 0.33 1"/>
    </default>
    <default class="pad">
      <geom type="box" size="0.01 0.002 0.009" mass="0.002" condim="4" friction="1 0.02"
            rgba="0.1 0.1 0.1 1"/>
    </default>
  </default>

  <worldbody>
    <body name="base">
      <geom class="motor" size="0.085" fromto="0 0 0 0 0 0.08"/>
      <body name="turret" pos="0 0 0.22">
        <joint name="waist" axis="0 0 1" range="-170 170"/>
        <geom size="0.06" fromto="0 0 -0.1 0 0 0"/>
        <body name="upper_arm">
          <joint name="shoulder" range="-110 110"/>
          <geom class="motor" size="0.065" fromto="0 -0.075 0 0 0.075 0"/>
          <geom size="0.045" fromto="0 0 0 0 0 0.48"/>
          <body name="elbow" pos="0 0 0.48">
            <joint name="elbow" range="-155 155"/>
            <geom class="motor" size="0.05" fromto="0 -0.06 0 0 0.06 0"/>
            <geom size="0.038" fromto="0 0 0 0 0 0.2"/>
            <body name="forearm" pos="0 0 0.2">
              <joint name="forearm" axis="0 0 1" range="-190 190"/>
              <geom size="0.032" fromto="0 0 0.03 0 0 0.22"/>
              <body name="wrist" pos="0 0 0.25">
                <joint name="wrist" range="-125 125"/>
                <geom class="motor" size="0.038" fromto="0 -0.042 0 0 0.042 0"/>
                <geom size="0.028" fromto="0 0 0 0 0 0.05"/>
                <body name="hand" pos="0 0 0.07">
                  <joint name="flange" axis="0 0 1" range="-350 350"/>
                  <geom class="motor" type="box" size="0.022 0.045 0.02" pos="0 0 0.02"/>
                  <site name="grip" pos="0 0 0.138"/>
                  <body name="left_crank" pos="0 0.038 0.04" childclass="linkage">
                    <joint name="left_crank" range="-25 22"/>
                    <geom/>
                    <body name="left_finger" pos="0 0 0.06">
                      <joint/>
                      <geom size="0.009 0.009 0.004" pos="0 -0.006 0"/>
                      <geom size="0.009 0.003 0.024" pos="0 -0.0085 0.028"/>
                      <geom class="pad" pos="0 -0.0135 0.025"/>
                      <geom class="pad" pos="0 -0.0135 0.043"/>
                    </body>
                  </body>
                  <body name="left_rocker" pos="0 0.026 0.04" childclass="linkage">
                    <joint/>
                    <geom/>
                  </body>
                  <frame euler="0 0 180">
                    <body name="right_crank" pos="0 0.038 0.04" childclass="linkage">
                      <joint name="right_crank" range="-25 22"/>
                      <geom/>
                      <body name="right_finger" pos="0 0 0.06">
                        <joint/>
                        <geom size="0.009 0.009 0.004" pos="0 -0.006 0"/>
                        <geom size="0.009 0.003 0.024" pos="0 -0.0085 0.028"/>
                        <geom class="pad" pos="0 -0.0135 0.025"/>
                        <geom class="pad" pos="0 -0.0135 0.043"/>
                      </body>
                    </body>
                    <body name="right_rocker" pos="0 0.026 0.04" childclass="linkage">
                      <joint/>
                      <geom/>
                    </body>
                  </frame>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <equality>
    <connect body1="left_rocker" body2="left_finger" anchor="0 0 0.06"/>
    <connect body1="right_rocker" body2="right_finger" anchor="0 0 0.06"/>
    <joint joint1="right_crank" joint2="left_crank"/>
  </equality>

  <tendon>
    <fixed name="cranks">
      <joint joint="left_crank" coef="0.5"/>
      <joint joint="right_crank" coef="0.5"/>
    </fixed>
  </tendon>

  <actuator>
    <position name="grip" tendon="cranks" kp="20" dampratio="1"/>
  </actuator>
</mujoco>
