"""Random definition files of charts."""

from itertools import count

TRIGGERS = "abcd"
FLAGS = "xy"


def random_chart(random):
    numbers, tables = count(), []

    def grow(depth, plain=False):
        tables.append(table := {"name": f"s{next(numbers):02}"})
        kind = random.choices(["leaf", "children", "parallel"], [depth * (0.5 if plain else 1.5), 2, 1])[0]
        if depth == 3 or kind == "leaf":
            if not plain and random.random() < 0.4:
                table["final"] = True
            return table
        table[kind] = [grow(depth + 1, kind == "parallel" or n == 0) for n in range(random.randint(2, 3))]
        if kind == "children" and random.random() < 0.5:
            table["initial"] = targets(random, table)
        if random.random() < 0.4:
            history = {"name": f"h{next(numbers):02}", "history": random.choice(["shallow", "deep"])}
            tables.append(history)
            history["initial"] = targets(random, table)[0]  # python-statemachine would ignore any others
            table[kind].append(history)
        return table

    root = {"children": [grow(0), grow(1, plain=True)]}
    sources = [table["name"] for table in tables if not table.get("final") and "history" not in table]
    histories = [table["name"] for table in tables if "history" in table]

    def row(source, **event):
        sent = event.get("trigger") in [*TRIGGERS]
        dests = [targets(random, root), random.choice(tables)["name"], random.choice(histories or sources), "=", None]
        guard = {"when": [{"pointer": f"/{random.choice(FLAGS)}", "op": "eq", "value": True}]}
        dest = random.choices(dests, [2, 6, 2, 1, 1] if sent else [1, 3, 1, 0, 0])[0]
        # Which data the guard of an automatic row would see is no part of SCXML's algorithm.
        return {**event, "source": source, "dest": dest, **(guard if sent and random.random() < 0.3 else {})}

    rows = [row(random.choice(sources), trigger=random.choice(TRIGGERS)) for _ in range(2 * len(tables))]
    rows += [row(random.choice(sources), always=True) for _ in range(random.randint(0, 1))]
    rows += [row(t["name"], trigger=f"done.state.{t['name']}") for t in tables if completes(t)]
    random.shuffle(rows)
    return {"name": "random", "states": root["children"], "transitions": rows}


def inside(table):
    return [child for child in table.get("children") or table.get("parallel") or () if "history" not in child]


def targets(random, table):
    """Some descendants that can be active together."""
    children = inside(table)
    chosen = random.sample(children, random.randint(1, len(children)) if "parallel" in table else 1)
    deeper = (targets(random, c) if inside(c) and random.random() < 0.6 else [c["name"]] for c in chosen)
    return [name for names in deeper for name in names]


def completes(table):
    """As far as python-statemachine can tell, which signals no parallel state whose region is another."""
    if "parallel" in table:
        return all("children" in region and completes(region) for region in inside(table))
    return any(child.get("final") for child in inside(table))
