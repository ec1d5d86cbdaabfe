# Every key has its default: transfers cost what their links cost and nothing more, so a tier's gain is an upper bound.
description: No product; an upper bound
