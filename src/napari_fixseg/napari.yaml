name: napari-fixseg
display_name: Fixseg
categories: [Segmentation, Annotation]
contributions:
  commands:
    - id: napari-fixseg.all
      title: All tools
      python_name: napari_fixseg.widgets.workbench:Workbench
    - id: napari-fixseg.files
      title: Files
      python_name: napari_fixseg.widgets.files:FilesWidget
    - id: napari-fixseg.open
      title: Open an image or a project…
      python_name: napari_fixseg.widgets.commands:open_file
    - id: napari-fixseg.save
      title: Save the project
      python_name: napari_fixseg.widgets.commands:save_project
    - id: napari-fixseg.read
      title: Read a project
      python_name: napari_fixseg.layers.files:get_reader
    - id: napari-fixseg.segment
      title: Segment
      python_name: napari_fixseg.widgets.segment:SegmentWidget
    - id: napari-fixseg.timelapse
      title: Time-lapse
      python_name: napari_fixseg.widgets.timelapse:TimelapseWidget
    - id: napari-fixseg.teach
      title: Teach
      python_name: napari_fixseg.widgets.teach:TeachWidget
    - id: napari-fixseg.measure
      title: Measure
      python_name: napari_fixseg.widgets.measure:MeasureWidget
    - id: napari-fixseg.movie
      title: Open the sample movie
      python_name: napari_fixseg.samples:movie
    - id: napari-fixseg.tissue
      title: Open the sample image
      python_name: napari_fixseg.samples:tissue
  # Only our own suffix, and no writers: a second claim on a suffix changes how napari opens and saves those files.
  readers:
    - command: napari-fixseg.read
      filename_patterns: ["*.fixseg"]
  widgets:
    - command: napari-fixseg.all
      display_name: All tools
    - command: napari-fixseg.files
      display_name: Files
    - command: napari-fixseg.segment
      display_name: Segment
    - command: napari-fixseg.timelapse
      display_name: Time-lapse
    - command: napari-fixseg.teach
      display_name: Teach
    - command: napari-fixseg.measure
      display_name: Measure
  menus:
    napari/file/io_utilities:
      - command: napari-fixseg.open
      - command: napari-fixseg.save
    napari/layers/segment:
      - command: napari-fixseg.segment
      - command: napari-fixseg.teach
    napari/layers/measure:
      - command: napari-fixseg.measure
    napari/layers/track:
      - command: napari-fixseg.timelapse
  sample_data:
    - command: napari-fixseg.movie
      key: movie
      display_name: Dividing nuclei (simulated movie)
    - command: napari-fixseg.tissue
      key: tissue
      display_name: Colon glands (stained tissue)
