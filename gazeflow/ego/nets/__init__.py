"""The ego recipe's networks. In shapes, B is the batch, T frames, N a frame's tokens and C the width."""
