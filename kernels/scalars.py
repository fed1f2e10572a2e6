"""Sized numbers. In a kernel each is both a cast and the type of a record's field."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    f32 = float
    f64 = float
    i16 = int
    i32 = int
    i64 = int
    u8 = int
    u32 = int
    u64 = int
else:
    f32, f64 = np.float32, np.float64
    i16, i32, i64, u8, u32, u64 = np.int16, np.int32, np.int64, np.uint8, np.uint32, np.uint64
