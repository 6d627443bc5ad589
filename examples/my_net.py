"""A small net as people write them, with no thought of lenet-bench. Try:

lenet-bench describe examples/my_net.py:Net --against lenet5
"""

import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self, num_classes: int = 10) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 10, 5)
        self.conv2 = nn.Conv2d(10, 20, 5)
        self.hidden = nn.Linear(20 * 4 * 4, 50)
        self.drop = nn.Dropout(0.25)
        self.out = nn.Linear(50, num_classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for conv in (self.conv1, self.conv2):
            x = F.relu(F.max_pool2d(conv(x), 2))
        x = self.drop(F.relu(self.hidden(x.flatten(1))))
        return F.log_softmax(self.out(x), dim=1)
