"""The exports of crowd platforms, annotation tools and surveys: where their labels are.

To add one, subclass `Platform` in a module of its own, and name that module below.
"""

from importlib import import_module

# Where a table has the columns of two platforms, the earlier reads it.
for _module in (
    *("crowds.mturk", "crowds.crowdflower", "tools.label_studio", "crowds.toloka", "papers"),
    *("crowds.sagemaker", "crowds.zooniverse", "tools.prodigy", "tools.argilla", "tools.doccano"),
    *("tools.coco", "forms.qualtrics", "forms.surveymonkey", "forms.google_forms"),
):
    import_module(f"{__name__}.{_module}")
