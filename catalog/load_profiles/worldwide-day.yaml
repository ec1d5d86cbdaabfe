# A day with users in every time zone. It is an assumption, with a peak of 1.4 times the mean.
step: 2 h
factors: [7, 6, 6, 8, 10, 12, 14, 14, 13, 11, 10, 9]
