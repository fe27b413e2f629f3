<!-- Lights, cameras and backdrop, added to every scene for rendering. -->
<mujoco model="studio">
  <asset>
    <texture name="sky" type="skybox" builtin="gradient" rgb1="0.96 0.97 0.99" rgb2="0.72 0.78 0.86" width="32" height="32"/>
    <material name="ground" rgba="0.55 0.58 0.63 1" specular="0" emission="0.55"/>
    <material name="wood" rgba="0.8 0.72 0.6 1" specular="0.05"/>
  </asset>

  <worldbody>
    <light pos="2.1 0.1 3" dir="-0.9 0.65 -2.6" cutoff="35" exponent="2" diffuse="0.5 0.5 0.5" specular="0.2 0.2 0.2"/>
    <body name="focus" pos="1.28 0.75 0.57"/>
    <camera name="front" pos="1.9 0.3 1" mode="targetbody" target="focus" fovy="45"/>
    <camera name="side" pos="1.25 -0.95 1.1" mode="targetbody" target="focus" fovy="48"/>
    <camera name="top" pos="1.7 0.75 1.45" mode="targetbody" target="focus" fovy="45"/>
    <!-- On a boom beside the head: from the head itself, the arm hides the table. -->
    <body name="head_focus" pos="1.3 0.75 0.53"/>
    <camera name="head" pos="0.95 0.4 1.1" mode="targetbody" target="head_focus" fovy="34"/>
  </worldbody>
</mujoco>
