# Five days at work and a quiet weekend, from Monday. It is an assumption, with a peak of 2.7 times the mean.
step: 4 h
factors: [2, 5, 20, 19, 11, 4, 2, 5, 20, 19, 11, 4, 2, 5, 20, 19, 11, 4, 2, 5, 20, 19, 11, 4, 2, 5, 18, 14, 6, 3,
          1, 1, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2]
