name: minergy
display_name: minergy
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: minergy.segment
      title: Segment from strokes
      python_name: minergy.napari.widget:SegmentWidget
  widgets:
    - command: minergy.segment
      display_name: Segment from strokes
  menus:
    napari/layers/segment:
      - command: minergy.segment
