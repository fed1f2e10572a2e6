"""Which shapes touch. The step and the queries share one path: collect, pair up, then measure.

`shapes` gathers the tables into records, `broad_phase` pairs them with a `grid` and a `tree`, and
`narrow_phase` turns pairs into `contacts` by the `geometry` of each kind of pair.
"""
