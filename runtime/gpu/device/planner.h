// The tile scheduler: finds a CTA's work from the lengths in device memory. Every CTA plans for itself, so a
// call needs no launch for planning and a captured graph follows changed lengths. All lanes of a warp call
// it.
//
// A small batch of like requests gets an even deal (even_deal.h). Any other is dealt in one of two ways,
// whichever is expected to finish first:
//   Tickets   A dynamic queue. CTAs take whole tiles: the longest first, within each section of a few heads.
//   Stream-K  All tiles' key blocks are laid end to end, and each gang of CTAs takes an equal share. A tile
//             that crosses the end of a share is split into pieces (split-K), which splits.h merges.
//
// Take 4 CTAs, gangs of 1, and tiles A, B and C of 9, 2 and 2 key blocks, each of which costs 1 (.) to start.
// By tickets A's CTA would end at 10. By stream-K they all end at 4, and then merge:
//
//   position  0  1  2  3 | 4  5  6  7 | 8  9  10 11 | 12 13 14 15
//   work      .  A  A  A | A  A  A  A | A  A  .  B  | B  .  C  C
//   CTA       0          | 1          | 2           | 3
//   slot      1          | 2          | 4        5  | 6     none
//
// With batch_invariant, a long tile's pieces depend on its length alone, and each is a ticket with its own
// slot.
#pragma once
#include "runtime/gpu/device/counter.h"
#include "runtime/gpu/device/even_deal.h"
#include "runtime/gpu/device/parking.h"
#include "runtime/gpu/device/skipping.h"
#include "runtime/gpu/device/survey.h"

namespace halation::tile {

// How far a CTA has come.
struct Progress {
    enum class Phase : uint32_t { done, one_piece, first_job, later_jobs };

    Phase phase_ = Phase::done;
    int32_t even_length_ = 0;  // if not 0, what every tile costs: a whole number of shares
    // Positions count tiles for tickets, and cost for shares.
    int64_t share_ = 0, position_ = 0, end_ = 0;
    int64_t start_ = 0;        // of the request `index_`
    int32_t index_ = 0;        // a request at or before the position
    int32_t later_tiles_ = 0;  // of the ticket's unit
    // Flags, each as wide as a lane's word.
    uint32_t splits_by_length_ = 0;
    uint32_t units_are_idle_ = 0;  // most have no tile
};

// With Shape::kParksPlan, its progress takes only one register between two jobs.
template <class Shape>
class Planner : Progress {
public:
    TILE_DEVICE explicit Planner(const AttentionLaunch &call) : call_(call) {}

    TILE_DEVICE void start() {
        const bool is_even = deal().even_pieces > 0 && is_even_enough<Shape>(call_);
        if (is_even && deal().request_tiles * call_.lengths.batch <= cta_count())
            return enter(Phase::one_piece);
        // Not sooner: a small decode would jump over this, and spill what it keeps.
        const Served served = find_served<Shape>(call_);
        if (served.end == 0) return;
        phase_ = Phase::first_job;
        position_ = cta_index();
        if (deal().surveys != 0 && !is_even)
            deal_by_survey(served);
        else
            end_ = all_units() * (is_by_units() ? 1 : tiles_of<Shape>(call_, call_.lengths.max_q_len));
        park();
    }

    // `share_ticket(ticket)` gives the ticket that the one warp which `takes_tickets` took to all that plan.
    template <class ShareTicket>
    TILE_DEVICE typename Shape::Job next(bool takes_tickets, ShareTicket share_ticket) {
        if (Shape::kParksPlan) phase_ = parking_.get<Phase>();
        if (phase_ == Phase::done) return {};
        Piece piece{};
        if (phase_ == Phase::one_piece) {
            piece = even_piece<Shape>(call_);
            enter(Phase::done);
        } else {
            if (Shape::kParksPlan) static_cast<Progress &>(*this) = parking_.get<Progress>();
            for (; piece.end <= 0; phase_ = Phase::later_jobs) {
                if (share_ == 0 && phase_ == Phase::later_jobs && later_tiles_ == 0) {
                    if (end_ <= cta_count()) return {};
                    position_ = cta_count() + int64_t{share_ticket(takes_tickets ? take_ticket() : 0)};
                }
                if (position_ >= end_) return {};
                if (is_by_units()) {
                    piece = tile_of_unit();
                } else {
                    const Load load = seek();
                    piece = share_ > 0 ? next_piece(load) : ticketed_tile(load);
                }
            }
            park();
        }
        return piece.end > 0 ? job_of<Shape>(call_, piece) : typename Shape::Job{};
    }

private:
    // A section's tiles for each CTA. In a wider one, all CTAs would run short tiles at the same time,
    // and wait on memory. The last needs more of those, to even out the end.
    static constexpr int32_t kSectionRounds = 2, kLastSectionRounds = 3;

    const AttentionLaunch &call_;
    int32_t lane_request_ = 0;  // the first of this lane's run of requests
    int64_t lane_start_ = 0;    // of that request
    Parking parking_;

    TILE_DEVICE void park() {
        if (Shape::kParksPlan) parking_.put<Progress>(*this);
    }
    // For a phase that needs nothing else of the progress.
    TILE_DEVICE void enter(Phase phase) {
        phase_ = phase;
        parking_ = Parking(uint32_t(phase));
    }

    TILE_DEVICE const internal::Deal &deal() const { return call_.deal; }
    TILE_DEVICE Load measure(int32_t index) const { return load_of<Shape>(call_, index); }

    // Only tiles for decode are split by their own length.
    TILE_DEVICE int32_t own_pieces(const Load &load) const {
        if (Shape::kRows > internal::kMostNarrowRows || !splits_by_length_) return 1;
        return internal::clamped(divide_natural(load.span, deal().own_piece_blocks), 1,
                                 internal::kMostOwnPieces);
    }

    TILE_DEVICE int32_t tickets_of(const Load &load) const {
        return load.tiles * call_.kv_heads * own_pieces(load);
    }

    TILE_DEVICE int32_t length_of(const Load &load) const {
        return even_length_ > 0 ? even_length_ : load.span + call_.costs.item;
    }

    TILE_DEVICE int64_t cost_of(const Load &load) const {
        return int64_t{deal().gang.divide(load.tiles * call_.kv_heads)} * length_of(load);
    }

    TILE_DEVICE void deal_by_survey(const Served &served) {
        splits_by_length_ = deal().own_piece_blocks > 0;
        const Survey s = survey<Shape>(call_, served, [&](const Load &load) {
            return splits_by_length_ ? tickets_of(load) : cost_of(load);
        });
        lane_request_ = served.first + lane_index() * served.for_each_lane();
        const int64_t share =
            maximum<int64_t>(quotient(s.all_cost + deal().gangs - 1, deal().gangs), call_.costs.least_share);
        if (shares_end_first(call_, s, share)) return take_share(s, share);
        // Only bad lengths can make more pieces than there are slots.
        splits_by_length_ &= s.all_cost <= deal().slots;
        units_are_idle_ = s.all_tiles < all_units() / 4;
        end_ = splits_by_length_ ? s.all_cost : is_by_units() ? all_units() : s.all_tiles;
        lane_start_ = splits_by_length_ ? s.cost_before : s.tiles_before;
    }

    TILE_DEVICE void take_share(const Survey &s, int64_t share) {
        share_ = share;
        lane_start_ = s.cost_before;
        end_ = s.all_cost;
        // Shares that line up with tiles leave some gangs idle, but spare the others a second piece.
        const int32_t columns = deal().gang.divide(s.all_tiles),
                      pieces = divide_natural(deal().gangs, columns);
        const int32_t even_share =
            maximum(divide_natural(s.longest + pieces - 1, maximum(pieces, 1)), call_.costs.least_share);
        if (all_lanes(pieces > 0 && even_share <= share + share / 8)) {
            share_ = even_share;
            even_length_ = divide_natural(s.longest + even_share - 1, even_share) * even_share;
            lane_start_ = int64_t{deal().gang.divide(s.tiles_before)} * even_length_;
            end_ = int64_t{columns} * even_length_;
        }
        position_ = deal().gang.divide(cta_index()) * share_;
        end_ = minimum(end_, position_ + share_);
    }

    // Moves on to the request that holds the position.
    TILE_DEVICE Load seek() {
        const int lane = is_one_run() ? 0 : __builtin_popcountll(lanes_where(lane_start_ <= position_)) - 1;
        const int64_t lane_start = broadcast(from_lane(lane_start_, lane));
        if (const int32_t request = broadcast(from_lane(lane_request_, lane)); request > index_) {
            index_ = request;
            start_ = lane_start;
        }
        for (;; index_++) {
            const Load load = measure(index_);
            const int64_t weight = share_ > 0 ? cost_of(load) : tickets_of(load);
            if (is_one_run() || position_ < start_ + weight || index_ == call_.lengths.batch - 1) return load;
            start_ += weight;
        }
    }

    TILE_DEVICE uint32_t take_ticket() const {
        const Counter tickets(call_, 0);
        const uint32_t taken = tickets.add_first([&](uint32_t count) { return count < end_; });
        // A CTA takes one ticket after each tile, so there are as many takings as tiles.
        if (taken + 1 == end_) tickets.clear();
        return taken;
    }

    // A unit is one head of one request. Requests with the same number of queries make one run of units.
    TILE_DEVICE int64_t all_units() const { return int64_t{call_.lengths.batch} * call_.kv_heads; }
    TILE_DEVICE bool is_one_run() const {
        return share_ == 0 && !splits_by_length_ && !call_.lengths.q_indptr;
    }
    // In a large batch, finding a tile among all the requests' would take longer than computing it.
    TILE_DEVICE bool is_by_units() const {
        return Shape::kRows <= internal::kMostNarrowRows && share_ == 0 && !splits_by_length_ &&
               deal().by_units != 0 && !units_are_idle_;
    }

    TILE_DEVICE Piece tile_of_unit() {
        const int32_t unit = int32_t(position_), index = call_.heads.divide(unit);
        const internal::Request request = read_request(call_, index);
        if (later_tiles_ == 0) later_tiles_ = tiles_of<Shape>(call_, request.q_len);
        if (later_tiles_ == 0) return {};
        return {request, index, unit - index * call_.kv_heads, --later_tiles_, 0, INT32_MAX, 0, 1, 0};
    }

    TILE_DEVICE Piece own_piece(const Load &load, int32_t count) const {
        const int32_t rank = int32_t(position_ - start_), size = divide_natural(load.span + count - 1, count);
        const int32_t round = call_.heads.divide(rank), number = divide_natural(round, load.tiles);
        return {load.request,
                index_,
                rank - round * call_.kv_heads,
                round - number * load.tiles,
                number * size,
                (number + 1) * size,
                number,
                count,
                int32_t(position_)};
    }

    TILE_DEVICE Piece ticketed_tile(const Load &first) const {
        if (const int32_t count = own_pieces(first); count > 1) return own_piece(first, count);
        const uint32_t units = call_.kv_heads * (is_one_run() ? call_.lengths.batch : 1), tiles = first.tiles;
        uint32_t rank = uint32_t(position_ - start_), unit = rank, tile = 0;
        if (tiles > 1) {
            const int32_t in_cache = internal::clamped(
                divide_natural(call_.section_keys, maximum(first.request.kv_len, 1)), 1, int32_t(units));
            const auto units_in = [&](int32_t rounds) {
                const int32_t most_tiles = rounds * cta_count();
                return uint32_t(internal::clamped(divide_natural(most_tiles, first.tiles), 1, in_cache));
            };
            uint32_t width = units_in(kLastSectionRounds), first_unit = units - width;
            if (rank < first_unit * tiles) {
                const uint32_t earlier = first_unit, usual = units_in(kSectionRounds);
                first_unit = rank / (usual * tiles) * usual;
                width = minimum(usual, earlier - first_unit);
            }
            rank -= first_unit * tiles;
            unit = first_unit + rank % width;
            tile = tiles - 1 - rank / width;
        }
        const int32_t later = call_.heads.divide(int32_t(unit));
        return {later > 0 ? read_request(call_, later) : first.request,
                index_ + later,
                int32_t(unit) - later * call_.kv_heads,
                int32_t(tile),
                0,
                INT32_MAX,
                0,
                1,
                0};
    }

    TILE_DEVICE Piece next_piece(const Load &load) {
        const int32_t length = length_of(load), column = int32_t(quotient(position_ - start_, length));
        // A tile's keys come last in its stretch, so that a share with none of them has no piece of it.
        const int64_t first_block = start_ + int64_t{column + 1} * length - load.span;
        const int32_t begin = int32_t(maximum<int64_t>(position_ - first_block, 0));
        position_ = minimum(end_, first_block + load.span);
        const int32_t gang = deal().gang.divide(cta_index()),
                      first_gang = int32_t(quotient(first_block, share_));
        const int32_t last_gang = int32_t(quotient(first_block + load.span - 1, share_));
        const int32_t unit = (column - gang) * deal().gang + cta_index(), tile = call_.heads.divide(unit);
        return {load.request,
                index_,
                unit - tile * call_.kv_heads,
                tile,
                begin,
                int32_t(position_ - first_block),
                gang - first_gang,
                last_gang - first_gang + 1,
                slot_of_cta(gang - first_gang)};
    }
};

}  // namespace halation::tile
