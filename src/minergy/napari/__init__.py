"""The napari plugin: paint strokes on an image and see the segmentation follow."""
