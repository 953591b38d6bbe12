#include "tuner/race.hpp"

#include "tests/support/property.hpp"
#include "tests/support/sandbox.hpp"

namespace opcost::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Statistics, IgnoreOutliers) {
  EXPECT_EQ(median({9, 1, 3, 2}), 2.5);
  EXPECT_NEAR(spread({10, 11, 9, 10, 5000}), 1.4826, 1e-9);
}

TEST(Race, DropsTheClearlySlowUnlessALimitCouldMakeThemWin) {
  const std::vector<Entrant> entrants = {{.trial_us = 100, .workspace_bytes = 8, .deterministic = false},
                                         {.trial_us = 105, .workspace_bytes = 8, .deterministic = false},
                                         {.trial_us = 200, .workspace_bytes = 8, .deterministic = false},
                                         {.trial_us = 200, .workspace_bytes = 8},
                                         {.trial_us = 400, .workspace_bytes = 0},
                                         {.trial_us = 800, .workspace_bytes = 0},
                                         {.trial_us = 800, .workspace_bytes = 8, .always_sampled = true}};
  EXPECT_THAT(due(entrants, care_for(Effort::normal)), ElementsAre(0, 1, 3, 4, 6));
  EXPECT_THAT(due(entrants, care_for(Effort::full)), testing::SizeIs(entrants.size()));
}

TEST(Race, SamplesNoisyLeadersForLonger) {
  const std::vector<Entrant> entrants = {{100, std::vector<double>(7, 100)},
                                         {100, {90, 110, 95, 105, 100, 92, 108}}};
  EXPECT_THAT(due(entrants, care_for(Effort::normal)), ElementsAre(1));
}

TEST(Race, RunsACandidateThatTakesSecondsOnlyOnce) {
  EXPECT_THAT(due(std::vector<Entrant>{{.trial_us = 1.6e6}}, care_for(Effort::full)), IsEmpty());
}

TEST(Race, EndsWithTheWinnerUnderEveryLimitSampledAndNearlyTheBest) {
  check_property([] {
    std::vector<double> truth(draw(1, 12));
    std::vector<Entrant> entrants;
    for (double& time_us : truth) {
      time_us = static_cast<double>(draw(100, 400));
      entrants.push_back(
          {time_us * static_cast<double>(draw(100, 112)) / 100, {}, draw(0, 3), draw(0, 1) == 0});
    }
    const Care care = care_for(Effort::normal);
    for (auto turn = due(entrants, care); !turn.empty(); turn = due(entrants, care)) {
      for (const size_t i : turn)
        entrants[i].samples.push_back(truth[i] * static_cast<double>(draw(995, 1005)) / 1000);
    }
    const int64_t limit = draw(0, 3);
    const bool deterministic = draw(0, 1) == 0;
    std::map<double, size_t> by_time;
    double best_us = HUGE_VAL;
    for (size_t i = 0; i < entrants.size(); ++i) {
      if (entrants[i].workspace_bytes > limit || (deterministic && !entrants[i].deterministic)) continue;
      by_time.emplace(entrants[i].time_us(), i);
      best_us = std::min(best_us, truth[i]);
    }
    RC_PRE(!by_time.empty());
    RC_ASSERT(entrants[by_time.begin()->second].samples.size() >= care.least_samples);
    RC_ASSERT(truth[by_time.begin()->second] <= 1.011 * best_us);
  });
}

}  // namespace
}  // namespace opcost::test
