"""Programs that keep their data in Python's containers. `PROGRAMS` makes arguments of a size."""

import cmath
import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict, deque

import numpy as np

PROGRAMS = {}


def given(arguments):
    def register(function):
        PROGRAMS[function.__name__] = function, arguments
        return function

    return register


def text(rng, length):
    return "".join(rng.choice(list("ACGT"), length))


def graph(rng, count):
    return [
        [(int(rng.integers(count)), float(rng.random())) for _ in range(4)] for _ in range(count)
    ]


@given(lambda rng, n: (rng.random(10 * n).tolist(), n))
def diffusion(u, steps):
    n = len(u)
    for _ in range(steps):
        new = [0] * n
        for i in range(1, n - 1):
            new[i] = u[i] + 0.25 * (u[i - 1] - 2 * u[i] + u[i + 1])
        u = new
    return u, sum(u), max(u)


@given(lambda rng, n: (text(rng, 3 * n), text(rng, 3 * n)))
def edit_distance(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a) + 1):
        table[i][0] = i
    for j in range(len(b) + 1):
        table[0][j] = j
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i][j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + cost)
    return table[-1][-1]


@given(lambda rng, n: ([7, 23, 59, 101], 30 * n))
def coin_change(coins, amount):
    best = [float("inf")] * (amount + 1)
    best[0] = 0
    for total in range(1, amount + 1):
        for coin in coins:
            if coin <= total and best[total - coin] + 1 < best[total]:
                best[total] = best[total - coin] + 1
    return best


@given(lambda rng, n: (300 * n,))
def sieve(limit):
    is_prime = [True] * (limit + 1)
    primes = []
    for p in range(2, limit + 1):
        if is_prime[p]:
            primes.append(p)
            for multiple in range(p * p, limit + 1, p):
                is_prime[multiple] = False
    return primes


@given(lambda rng, n: (graph(rng, 30 * n), 0))
def dijkstra(edges, source):
    distance = [math.inf] * len(edges)
    previous = [None] * len(edges)
    distance[source] = 0
    heap = [(0, source)]
    while heap:
        d, node = heapq.heappop(heap)
        if d > distance[node]:
            continue
        for other, weight in edges[node]:
            if d + weight < distance[other]:
                distance[other] = d + weight
                previous[other] = node
                heapq.heappush(heap, (d + weight, other))
    return distance, previous


@given(lambda rng, n: (rng.random((n, n)) < 0.2,))
def flood_fill(walls):
    rows, columns = walls.shape
    steps = {(0, 0): 0}
    queue = deque([(0, 0)])
    while queue:
        r, c = queue.popleft()
        for dr, dc in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            nr, nc = r + dr, c + dc
            if 0 <= nr < rows and 0 <= nc < columns and not walls[nr, nc] and (nr, nc) not in steps:
                steps[nr, nc] = steps[r, c] + 1
                queue.append((nr, nc))
    return steps


@given(lambda rng, n: (30 * n,))
def collatz(limit):
    lengths = {1: 1}
    for start in range(2, limit):
        path = []
        n = start
        while n not in lengths:
            path.append(n)
            n = n // 2 if n % 2 == 0 else 3 * n + 1
        length = lengths[n]
        while path:
            length += 1
            lengths[path.pop()] = length
    return max(lengths.values())


@given(lambda rng, n: (text(rng, 100 * n), 4))
def count_words(sequence, k):
    counts, letters, strong = {}, Counter(), 0
    for i in range(len(sequence) - k + 1):
        word = sequence[i : i + k]
        counts[word] = counts.get(word, 0) + 1
    for letter in sequence:
        letters[letter] += 1
        if letter in "GC":
            strong += ord(letter)
    return counts, letters, strong


@given(lambda rng, n: (rng.random((20 * n, 2)), 2 * n))
def cell_lists(points, cells):
    grid = defaultdict(list)
    for i, (x, y) in enumerate(points):
        grid[int(x * cells), int(y * cells)].append(i)
    close = 0
    for (cx, cy), members in list(grid.items()):
        for dx in (-1, 0, 1):
            for dy in (-1, 0, 1):
                for j in grid.get((cx + dx, cy + dy), ()):
                    for i in members:
                        close += abs(points[i, 0] - points[j, 0]) < 0.5 / cells
    return close


@given(lambda rng, n: (rng.standard_normal(300 * n), 20))
def sliding_maximum(signal, width):
    window, peaks = deque(), []
    for i, value in enumerate(signal):
        while window and signal[window[-1]] <= value:
            window.pop()
        window.append(i)
        if window[0] <= i - width:
            window.popleft()
        peaks.append(signal[window[0]])
    return np.array(peaks)


@given(lambda rng, n: (rng.integers(0, 4, 300 * n),))
def self_avoiding_walks(turns):
    moves = [(1, 0), (0, 1), (-1, 0), (0, -1)]
    seen, x, y, lengths = {(0, 0)}, 0, 0, []
    for turn in turns:
        dx, dy = moves[turn]
        x, y = x + dx, y + dy
        if (x, y) in seen:
            lengths.append(len(seen))
            seen = set()
        seen.add((x, y))
    return sum(lengths) / len(lengths)


@given(lambda rng, n: (rng.random((n // 2, n // 2)).tolist(), rng.random(n // 2).tolist()))
def power_iteration(matrix, vector):
    for _ in range(20):
        vector = [sum(a * b for a, b in zip(row, vector)) for row in matrix]  # noqa: B905
        norm = math.sqrt(sum(v * v for v in vector))
        vector = [round(v / norm, 9) for v in vector]
    return vector


@given(lambda rng, n: (rng.integers(0, 10**6, 100 * n).tolist(),))
def increasing_run(values):
    tails, digits = [], [0] * 10
    for value in values:
        at = bisect_left(tails, value)
        if at == len(tails):
            tails.append(value)
        else:
            tails[at] = value
        while value:
            value, digit = divmod(value, 10)
            digits[digit] += 1
    return tails, digits


@given(lambda rng, n: (rng.random(3 * n).tolist(),))
def insertion_sort(items):
    for i in range(1, len(items)):
        j = i
        while j > 0 and items[j - 1] > items[j]:
            items[j - 1], items[j] = items[j], items[j - 1]
            j -= 1
    return items


@given(lambda rng, n: (rng.random((30, 4)).tolist(), n))
def orbits(bodies, steps):
    for _ in range(steps):
        for i, body in enumerate(bodies):
            x, y, vx, vy = body
            for other in bodies[i + 1 :]:
                dx, dy = other[0] - x, other[1] - y
                pull = 1e-4 / (dx * dx + dy * dy + 0.01) ** 1.5
                vx += dx * pull
                vy += dy * pull
                other[2] -= dx * pull
                other[3] -= dy * pull
            body[:] = [x + 0.01 * vx, y + 0.01 * vy, vx, vy]
    return bodies


@given(lambda rng, n: (n, 60))
def mandelbrot(size, limit):
    counts = np.zeros((size, size), int)
    for i in range(size):
        for j in range(size):
            c = complex(3 * j / size - 2, 2 * i / size - 1)
            z, n = 0, 0
            while abs(z) <= 2 and n < limit:
                z = z**2 + c
                n += 1
            counts[i, j] = n
    return counts


@given(lambda rng, n: (rng.random(1 << n.bit_length() + 4) + 0j,))
def butterflies(a):
    n, size = len(a), 2
    while size <= n:
        root = cmath.exp(-2j * math.pi / size)
        for start in range(0, n, size):
            w = 1 + 0j
            for k in range(start, start + size // 2):
                even, odd = a[k], w * a[k + size // 2]
                a[k], a[k + size // 2] = even + odd, even - odd
                w *= root
        size *= 2
    return a, a[1].real / abs(a[2])
