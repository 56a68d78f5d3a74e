"""One photo, with its metadata: python photo.py aerial.jpg out.jpg"""

import sys

from ucldehaze import Dehazer

Dehazer.from_pretrained().dehaze_file(sys.argv[1], sys.argv[2])
