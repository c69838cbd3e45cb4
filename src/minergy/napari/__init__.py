"""The napari plugin: paint strokes on an image and see the segmentation follow.

`session` turns strokes into labels, `worker` does that off the interface thread, `layers` reads and makes napari's
layers, and `widget` ties them together. napari finds the widget through `napari.yaml`.
"""
