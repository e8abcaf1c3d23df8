"""The ways in which a stored file goes bad."""


def damaged(data, chance):
    at = chance.randrange(len(data) or 1)
    flipped = bytes(byte ^ 1 << chance.randrange(7) for byte in data[at : at + 1])
    return chance.choice(
        [
            b"",
            bytes(len(data)),
            data[:at],
            data[:at] + flipped + data[at + 1 :],
            chance.randbytes(200),
            b'{"version":99,"data":{}}',
            b'{"version":1,"data":[1]}',
        ]
    )
