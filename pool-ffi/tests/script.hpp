// The scripted factory of the shared scenarios, and the counters that they check.
#ifndef SCRIPT_HPP
#define SCRIPT_HPP

#include "check.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>

enum class Answer { ok, fail, permanent, refuse };

class Script {
public:
    void set(const std::string &hook, std::deque<std::string> behaviours) {
        const std::lock_guard lock(mutex_);
        scripts_[hook] = std::move(behaviours);
    }

    bool has(const std::string &hook) {
        const std::lock_guard lock(mutex_);
        return scripts_.count(hook) != 0;
    }

    void lift(bool for_good = false) {
        const std::lock_guard lock(mutex_);
        if (for_good) scripts_.clear();
        lifts_++;
        lifted_.notify_all();
    }

    /// Plays one call of a hook. `create` sets `resource`.
    Answer play(const std::string &hook, long &resource) {
        std::unique_lock lock(mutex_);
        const long call = ++counters_["calls." + hook];
        if (hook == "create") {
            resource = call;
            raise("live");
            raise("creating_now");
        }
        CHECK(held_.count(resource) == 0 && destroyed_.count(resource) == 0);
        if (hook == "destroy") destroyed_.insert(resource);

        const std::string behaviour = next(hook);
        if (behaviour == "hang")
            lifted_.wait(lock, [this, seen = lifts_] { return lifts_ != seen; });
        if (behaviour == "slow")
            lifted_.wait_for(lock, std::chrono::milliseconds(50), [] { return false; });

        if (hook == "create") counters_["creating_now"]--;
        const bool fails = behaviour == "fail" || behaviour == "permanent";
        if (hook == "destroy" || (hook == "create" && fails)) counters_["live"]--;
        if (behaviour == "permanent") return Answer::permanent;
        if (behaviour == "fail") return Answer::fail;
        if (behaviour == "refuse") return Answer::refuse;
        CHECK(behaviour == "ok" || behaviour == "hang" || behaviour == "slow");
        return Answer::ok;
    }

    void hear(const millpond_event &event) {
        const std::lock_guard lock(mutex_);
        const std::string kind = std::string("event.") + event.kind_name;
        counters_[kind]++;
        if (event.kind == MILLPOND_EVENT_DESTROY) counters_[kind + "." + event.reason]++;
        if (event.kind == MILLPOND_EVENT_HOOK_FAILURE) counters_[kind + "." + event.hook]++;
    }

    void hold(long resource) {
        const std::lock_guard lock(mutex_);
        CHECK(held_.insert(resource).second && destroyed_.count(resource) == 0);
    }

    void let_go(long resource) {
        const std::lock_guard lock(mutex_);
        CHECK(held_.erase(resource) == 1);
    }

    long counter(const std::string &name) {
        const std::lock_guard lock(mutex_);
        if (name == "peak_creating") return counters_["peak_creating_now"];
        const bool is_known = name == "live" || name == "peak_live" ||
                              name.rfind("calls.", 0) == 0 || name.rfind("event.", 0) == 0;
        check_at(__FILE__, __LINE__, is_known, "a known counter", name.c_str());
        return counters_[name];
    }

private:
    void raise(const std::string &name) {
        long &peak = counters_["peak_" + name];
        peak = std::max(peak, ++counters_[name]);
    }

    std::string next(const std::string &hook) {
        const auto found = scripts_.find(hook);
        if (found == scripts_.end()) return "ok";
        std::string behaviour = found->second.front();
        if (found->second.size() > 1) found->second.pop_front();
        return behaviour;
    }

    std::mutex mutex_;
    std::condition_variable lifted_;
    long lifts_ = 0;
    std::map<std::string, std::deque<std::string>> scripts_;
    std::map<std::string, long> counters_;
    std::set<long> held_, destroyed_;
};

#endif
