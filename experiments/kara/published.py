"""The figures in the slides of Kara's thesis defence (2018)."""

import pandas as pd

MODELS = ["mean", "median", "raykar", "m-ah", "m-sh", "m-abs", "m-cbs"]

SIZES = {"age": (10020, 1002, 619), "head-pose": (5399, 555, 189), "snow-affect": (1000, 100, 38)}
"""Labels, tasks and workers."""

AGE_WORKLOADS = {1: 6, 6: 1, 7: 1, 9: 2, 10: 208, 11: 1, 14: 1, 15: 292, 16: 1, 19: 1, 20: 82}
AGE_WORKLOADS |= {29: 2, 30: 38, 31: 1, 33: 1, 36: 1, 40: 5, 42: 1, 43: 1, 45: 1, 50: 3, 59: 1}
"""How many workers gave so many labels."""

AGE_ERRORS = pd.DataFrame(
    {
        "all": [8.91, 7.39, 6.46, 6.06, 5.56, 5.58, 5.36],
        "best half": [5.56, 6.19, 6.13, 5.65, 5.60, 5.60, 5.52],
        "worst half": [13.49, 12.63, 12.44, 11.25, 10.06, 10.12, 10.18],
    },
    MODELS,
)
"""In years, by whose labels were used."""

AGE_BINARISED = pd.DataFrame(
    {
        "MCC": [0.427, 0.521, 0.491, 0.614, 0.626, 0.644, 0.642, 0.648],
        "accuracy": [0.718, 0.814, 0.782, 0.880, 0.884, 0.896, 0.895, 0.897],
        "sensitivity": [0.686, 0.796, 0.758, 0.871, 0.874, 0.888, 0.887, 0.890],
        "specificity": [1.000, 0.980, 1.000, 0.961, 0.971, 0.961, 0.961, 0.961],
    },
    ["welinder", *MODELS],
)

SUBSETS = {
    "age": (2100, 18.43, 21.13, 24.81),
    "tilt": (1110, 15.68, 21.47, 26.13),
    "snow-anger": (200, 11.0, 19.95, 29.5),
}
"""The size of a starting subset, and the least, mean and most percentage that two share."""

# Below, quality is the percentage right for the emotions, and else the mean absolute error.

RIVALS = {
    "age": (4969.77, 7.02, 6.06, 2775.98),
    "tilt": (2705.03, 10.10, 9.33, 1892.16),
    "pan": (2689.77, 7.58, 6.49, 1387.88),
    "snow-anger": (415.86, 96.07, 94.11, 535.81),
    "snow-disgust": (387.78, 98.92, 94.76, 726.82),
    "snow-fear": (363.49, 91.50, 93.28, 247.32),
    "snow-joy": (355.51, 89.17, 92.53, 196.22),
    "snow-sadness": (462.34, 93.31, 93.01, 522.80),
    "snow-surprise": (365.22, 91.60, 94.38, 231.41),
}
"""The rival's labels and quality; O-CBS+'s quality at those labels, and labels for that quality."""

SHARE_TO_MATCH_THE_MEAN = {"age": 18, "tilt": 53, "pan": 15}

STOPS = {
    "age": {8: (4189.93, 6.33), 10: (4911.37, 6.07), 12: (5607.13, 5.97)},
    "tilt": {8: (1657.70, 10.42), 10: (1836.39, 10.11), 12: (2009.94, 9.92)},
    "pan": {8: (1560.16, 7.32), 10: (1721.22, 7.13), 12: (1868.02, 7.01)},
    "snow-anger": {8: (347.83, 93.38), 10: (386.20, 94.58), 12: (564.59, 97.24)},
    "snow-disgust": {8: (346.12, 94.64), 10: (392.72, 95.53), 12: (625.24, 97.41)},
    "snow-fear": {8: (331.49, 93.45), 10: (365.74, 93.77), 12: (458.29, 93.74)},
    "snow-joy": {8: (323.10, 92.59), 10: (352.96, 92.79), 12: (394.22, 92.98)},
    "snow-sadness": {8: (343.58, 91.96), 10: (390.84, 92.72), 12: (603.89, 94.50)},
    "snow-surprise": {8: (334.87, 94.60), 10: (371.00, 94.67), 12: (447.00, 94.64)},
}
"""By τ: the labels and quality at which O-CBS+ stops."""

ADVERSE = {"neither": 158, "tilt only": 0, "pan only": 30, "both": 1}
