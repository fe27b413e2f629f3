<!-- A globe valve with a T-handle. The origin is the handle's centre, 13 cm above the table.
     The task sets the handle's size and the joint's friction and damping. -->
<mujoco model="valve">
  <default>
    <default class="solid">
      <geom type="capsule" solimp="0.999 0.999 0.001"/>
    </default>
    <default class="trim">
      <geom type="cylinder" contype="0" conaffinity="0"/>
    </default>
  </default>

  <asset>
    <material name="steel" rgba="0.58 0.61 0.66 1" specular="0.8" shininess="0.6"/>
    <material name="brass" rgba="0.8 0.6 0.22 1" specular="0.9" shininess="0.7"/>
    <material name="red_paint" rgba="0.82 0.1 0.08 1" specular="0.5"/>
    <material name="white_paint" rgba="1 1 1 1" emission="0.3"/>
    <material name="goal_paint" rgba="0.1 0.8 0.25 1" emission="0.4"/>
  </asset>

  <worldbody>
    <body name="mount" mocap="true">
      <geom class="solid" name="pipe" material="steel" size="0.018" fromto="0 -0.15 -0.095 0 0.15 -0.095"/>
      <geom class="solid" name="body" material="brass" type="sphere" size="0.034" pos="0 0 -0.092"/>
      <geom class="solid" name="hub" material="brass" size="0.012" fromto="0 0 -0.07 0 0 -0.03"/>

      <geom class="trim" material="brass" size="0.021" fromto="0 0 -0.066 0 0 -0.056"/>
      <geom class="trim" material="brass" size="0.023" fromto="0 -0.05 -0.095 0 0.05 -0.095"/>
      <geom class="trim" material="brass" size="0.029" fromto="0 0.048 -0.095 0 0.056 -0.095"/>
      <geom class="trim" material="brass" size="0.029" fromto="0 -0.048 -0.095 0 -0.056 -0.095"/>
      <geom class="trim" name="left_leg" material="steel" size="0.018" fromto="0 0.15 -0.095 0 0.15 -0.13"/>
      <geom class="trim" name="right_leg" material="steel" size="0.018" fromto="0 -0.15 -0.095 0 -0.15 -0.13"/>
      <geom class="trim" material="steel" size="0.03" fromto="0 0.15 -0.126 0 0.15 -0.13"/>
      <geom class="trim" material="steel" size="0.03" fromto="0 -0.15 -0.126 0 -0.15 -0.13"/>

      <body name="handle">
        <inertial pos="0 0 0" mass="0.3" diaginertia="0.0004 0.0004 0.0004"/>
        <!-- MuJoCo's default joint friction creeps under half the set torque; this stiff one holds. -->
        <joint name="stem" axis="0 0 1" solimpfriction="0.9999 0.9999 0.001"/>
        <geom class="solid" name="handle" material="red_paint" size="0.012" fromto="-0.05 0 0 0.05 0 0"/>
        <geom class="trim" name="handle_tip" material="white_paint" type="sphere" size="0.013"/>
        <geom class="trim" material="steel" size="0.006" fromto="0 0 -0.03 0 0 0"/>
      </body>
    </body>

    <!-- Where the handle's white tip should point. -->
    <body name="goal" mocap="true">
      <geom class="trim" material="goal_paint" type="capsule" size="0.004" fromto="0 0 -0.03 0.1 0 -0.03"/>
      <geom class="trim" material="goal_paint" type="sphere" size="0.011" pos="0.1 0 -0.03"/>
    </body>
  </worldbody>
</mujoco>
