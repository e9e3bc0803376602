# Copy this to .github/workflows/ in the repository that holds your rules. It expects them in
# rules/, and in snapshots/ the folder that `alertscore snapshot export snapshots` writes.
# Set the repository variable ALERTSCORE_SOURCE to what pip should install: the git+https address
# of alertscore, with a commit. To let a known loss through, write a line `Accept: RuleName` in the
# pull request's description.
name: Alert rules
on:
  pull_request:
    types: [opened, edited, synchronize, reopened]
    paths: ["rules/**", "snapshots/**"]
permissions:
  contents: read
jobs:
  no-regressions:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install
        env:
          SOURCE: ${{ vars.ALERTSCORE_SOURCE }}
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends prometheus
          pipx install "$SOURCE"
      - name: Replay every past incident
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          BODY: ${{ github.event.pull_request.body }}
        shell: bash
        run: |
          git worktree add --quiet --detach "$RUNNER_TEMP/base" "$BASE"
          mapfile -t accepted < <(printf '%s\n' "$BODY" | tr -d '\r' | sed -n 's/^Accept: */--accept=/Ip')
          alertscore replay rules --baseline "$RUNNER_TEMP/base/rules" --snapshots snapshots \
            --no-regressions "${accepted[@]}" --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
