# A day of use at work, from midnight. It is an assumption, with a peak of 2.2 times the mean.
step: 1 h
factors: [2, 2, 2, 2, 2, 3, 5, 9, 15, 20, 22, 21, 17, 19, 21, 20, 17, 12, 8, 6, 5, 4, 3, 3]
