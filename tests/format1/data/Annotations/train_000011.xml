<annotation>
  <filename>train_000011.jpg</filename>
  <size>
    <width>96</width>
    <height>75</height>
    <depth>3</depth>
  </size>
</annotation>
