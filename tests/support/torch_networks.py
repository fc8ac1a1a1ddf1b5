"""Small networks in plain PyTorch, spelled as their well-known originals are.

The spelling matters: it decides which ONNX nodes the exporters write.
"""

import torch
from torch import nn
from torch.nn import functional


def unit(inputs, outputs, kernel=1, stride=1, groups=1, activation=nn.SiLU):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs, eps=1e-3),
        activation(),
    )


class Classifier(nn.Module):
    def __init__(self, features, *head):
        super().__init__()
        self.features = nn.Sequential(*features)
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(*head)

    def forward(self, x):
        return self.classifier(torch.flatten(self.avgpool(self.features(x)), 1))


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.branch = nn.Sequential(
            unit(inputs, width, activation=nn.ReLU),
            unit(width, width, 3, stride, activation=nn.ReLU),
            unit(width, 4 * width, activation=nn.Identity),
        )
        self.downsample = nn.Identity()
        if inputs != 4 * width:
            self.downsample = unit(inputs, 4 * width, 1, stride, activation=nn.Identity)

    def forward(self, x):
        out = self.branch(x)
        out += self.downsample(x)
        return functional.relu(out, inplace=True)


def resnet():
    blocks = [(32, 16, 1), (64, 16, 1), (64, 32, 2), (128, 32, 1), (128, 64, 2)]
    stem = [unit(3, 32, 7, 2, activation=nn.ReLU), nn.MaxPool2d(3, 2, 1)]
    return Classifier([*stem, *(Bottleneck(*block) for block in blocks)], nn.Linear(256, 100))


class SqueezeExcitation(nn.Module):
    def __init__(self, channels, activation, gate):
        super().__init__()
        self.scale = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, channels // 4, 1),
            activation(),
            nn.Conv2d(channels // 4, channels, 1),
            gate(),
        )

    def forward(self, x):
        return self.scale(x) * x


class InvertedResidual(nn.Module):
    def __init__(self, inputs, hidden, outputs, kernel, stride, activation, excitation=None):
        super().__init__()
        self.is_residual = stride == 1 and inputs == outputs
        self.block = nn.Sequential(
            unit(inputs, hidden, activation=activation) if hidden != inputs else nn.Identity(),
            unit(hidden, hidden, kernel, stride, hidden, activation),
            SqueezeExcitation(hidden, *excitation) if excitation else nn.Identity(),
            unit(hidden, outputs, activation=nn.Identity),
        )

    def forward(self, x):
        return self.block(x) + x if self.is_residual else self.block(x)


def mobilenetv3():
    excitation = (nn.ReLU, nn.Hardsigmoid)
    features = [
        unit(3, 16, 3, 2, activation=nn.Hardswish),
        InvertedResidual(16, 16, 16, 3, 2, nn.ReLU, excitation),
        InvertedResidual(16, 72, 24, 3, 2, nn.ReLU),
        InvertedResidual(24, 88, 24, 3, 1, nn.ReLU),
        InvertedResidual(24, 96, 40, 5, 2, nn.Hardswish, excitation),
        InvertedResidual(40, 240, 40, 5, 1, nn.Hardswish, excitation),
        InvertedResidual(40, 120, 48, 5, 1, nn.Hardswish, excitation),
        InvertedResidual(48, 288, 96, 5, 2, nn.Hardswish, excitation),
        unit(96, 576, activation=nn.Hardswish),
    ]
    head = [nn.Linear(576, 256), nn.Hardswish(), nn.Dropout(0.2), nn.Linear(256, 100)]
    return Classifier(features, *head)


def efficientnet():
    blocks = [
        (32, 32, 16, 3, 1),
        (16, 96, 24, 3, 2),
        (24, 144, 24, 3, 1),
        (24, 144, 40, 5, 2),
        (40, 240, 40, 5, 1),
        (40, 240, 80, 3, 2),
        (80, 480, 112, 5, 2),
    ]
    body = [InvertedResidual(*block, nn.SiLU, (nn.SiLU, nn.Sigmoid)) for block in blocks]
    features = [unit(3, 32, 3, 2), *body, unit(112, 448)]
    return Classifier(features, nn.Dropout(0.2), nn.Linear(448, 100))


class UNet(nn.Module):
    """Upsamples both ways that U-Nets do, and pads to meet the odd sizes of the way down."""

    def __init__(self):
        super().__init__()

        def double(inputs, outputs):
            return nn.Sequential(
                unit(inputs, outputs, 3, activation=nn.ReLU),
                unit(outputs, outputs, 3, activation=nn.ReLU),
            )

        self.down = nn.ModuleList([double(3, 16), double(16, 32), double(32, 64)])
        bilinear = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
        self.up = nn.ModuleList([nn.ConvTranspose2d(64, 32, 2, 2), bilinear])
        self.merge = nn.ModuleList([double(64, 32), double(48, 16)])
        self.out = nn.Conv2d(16, 3, 1)

    def forward(self, x):
        skips = [self.down[0](x)]
        for down in self.down[1:]:
            skips.append(down(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x, skip = up(x), skips.pop()
            dy, dx = skip.size(2) - x.size(2), skip.size(3) - x.size(3)
            x = functional.pad(x, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2])
            x = merge(torch.cat([skip, x], 1))
        return self.out(x)


class C2f(nn.Module):
    def __init__(self, inputs, outputs, depth=1, shortcut=False):
        super().__init__()
        half = outputs // 2
        self.shortcut = shortcut
        self.cv1, self.cv2 = unit(inputs, outputs), unit((2 + depth) * half, outputs)
        self.m = nn.ModuleList(
            nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(depth)
        )

    def forward(self, x):
        parts = list(self.cv1(x).chunk(2, 1))
        for block in self.m:
            parts.append(parts[-1] + block(parts[-1]) if self.shortcut else block(parts[-1]))
        return self.cv2(torch.cat(parts, 1))


class Detect(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.cv2, self.cv3 = (
            nn.ModuleList(
                nn.Sequential(unit(c, n, 3), unit(n, n, 3), nn.Conv2d(n, n, 1)) for c in channels
            )
            for n in (64, 80)
        )
        self.register_buffer("bins", torch.arange(16.0).view(1, 16, 1, 1))

    def forward(self, levels):
        rows, anchors, strides = [], [], []
        for index, x in enumerate(levels):
            batch, _, height, width = x.shape
            both = torch.cat((self.cv2[index](x), self.cv3[index](x)), 1)
            rows.append(both.view(batch, 144, -1))
            ys, xs = (torch.arange(size, dtype=x.dtype) + 0.5 for size in (height, width))
            ys, xs = torch.meshgrid(ys, xs, indexing="ij")
            anchors.append(torch.stack((xs, ys), -1).view(-1, 2))
            strides.append(torch.full((height * width, 1), 8 << index, dtype=x.dtype))
        box, classes = torch.cat(rows, 2).split((64, 80), 1)
        box = box.view(batch, 4, 16, -1).transpose(2, 1).softmax(1)
        before, after = functional.conv2d(box, self.bins).view(batch, 4, -1).chunk(2, 1)
        centres = torch.cat(anchors).transpose(0, 1).unsqueeze(0)
        low, high = centres - before, centres + after
        boxes = torch.cat(((low + high) / 2, high - low), 1) * torch.cat(strides).transpose(0, 1)
        return torch.cat((boxes, classes.sigmoid()), 1)


class YoloV8n(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = unit(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(unit(c // 2, c, 3, 2), C2f(c, c, depth, shortcut=True))
            for c, depth in [(32, 1), (64, 2), (128, 2), (256, 1)]
        )
        self.before_pools, self.after_pools = unit(256, 128), unit(512, 256)
        self.pool, self.upsample = nn.MaxPool2d(5, 1, 2), nn.Upsample(scale_factor=2)
        self.neck = nn.ModuleList([C2f(384, 128), C2f(192, 64), C2f(192, 128), C2f(384, 256)])
        self.down = nn.ModuleList([unit(64, 64, 3, 2), unit(128, 128, 3, 2)])
        self.detect = Detect([64, 128, 256])

    def forward(self, x):
        levels = [self.stem(x)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        pooled = [self.before_pools(levels[4])]
        for _ in range(3):
            pooled.append(self.pool(pooled[-1]))
        coarse = self.after_pools(torch.cat(pooled, 1))
        middle = self.neck[0](torch.cat([self.upsample(coarse), levels[3]], 1))
        fine = self.neck[1](torch.cat([self.upsample(middle), levels[2]], 1))
        middle = self.neck[2](torch.cat([self.down[0](fine), middle], 1))
        coarse = self.neck[3](torch.cat([self.down[1](middle), coarse], 1))
        return self.detect([fine, middle, coarse])


class FusedAttention(nn.Module):
    """As timm writes it."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        batch, tokens, width = x.shape
        qkv = self.qkv(x).reshape(batch, tokens, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        x = functional.scaled_dot_product_attention(*qkv.unbind(0))
        return self.proj(x.transpose(1, 2).reshape(batch, tokens, width))


class ModuleAttention(nn.MultiheadAttention):
    """As torchvision writes it."""

    def forward(self, x):
        return super().forward(x, x, x, need_weights=False)[0]


class Encoder(nn.Module):
    def __init__(self, width, attention):
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width, eps=1e-6), attention)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        x = x + self.attend(x)
        return x + self.mlp(x)


class ViT(nn.Module):
    def __init__(self, width=96, heads=3, patches=36):
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, 16)
        self.class_token = nn.Parameter(torch.randn(1, 1, width))
        self.positions = nn.Parameter(torch.randn(1, patches + 1, width))
        self.blocks = nn.Sequential(
            Encoder(width, FusedAttention(width, heads)),
            Encoder(width, ModuleAttention(width, heads, batch_first=True)),
            nn.LayerNorm(width),
        )
        self.head = nn.Linear(width, 100)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_token.expand(x.shape[0], -1, -1), x], 1) + self.positions
        return self.head(self.blocks(x)[:, 0])


def enliven(network, shape):
    """Scale each layer so that noise comes out of it at about unit size."""

    def rescale(layer, inputs, output):
        gain = output.square().mean().rsqrt()
        for parameter in layer.parameters():
            parameter.mul_(gain)
        return output * gain

    hooks = []
    for layer in network.eval().requires_grad_(False).modules():
        if isinstance(layer, nn.BatchNorm2d | nn.LayerNorm):
            for tensor in layer.state_dict().values():
                if tensor.is_floating_point():
                    tensor += torch.empty_like(tensor).uniform_(-0.2, 0.2)
        elif isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            hooks.append(layer.register_forward_hook(rescale))
    network(torch.randn(shape))
    for hook in hooks:
        hook.remove()
    return network
