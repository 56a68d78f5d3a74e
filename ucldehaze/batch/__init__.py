"""Jobs on files: planning, series and measuring. They are given a runner, and import torch only once it has loaded."""
