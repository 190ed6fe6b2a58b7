"""Models of classes in which a worker is a confusion matrix."""

from crowdjax.models.confusion import sampler, updates
