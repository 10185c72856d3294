# Remakes the samples and models in WORK, outside the checkout. What is already there is kept, and an
# interrupted training resumes. `make -j2 models` uses two cores; `make model-cpt-ttH` remakes one model.
WORK ?= $(HOME)/hepreco-work
SHERPA ?= Sherpa
SHIPPED := cpt cpt-ttH cpt-ttH-wide cpt-tttt gn2 gn1 ttdm filter-upsilon4s
RUN := OMP_NUM_THREADS=1 $(BIN)/python
HEPRECO := $(RUN) -m hepreco

# Training samples have seeds from 101, test samples from 201.
tt := tt -n 900000 --seed 101
ttH := ttH -n 400000 --seed 102
tt_tracks := tt -n 300000 --tracks --seed 103
zprime_tracks := zprime -n 40000 --tracks --seed 104
TRACKERS := --settings processors/generation/varied_tracker
tt_tracks_varied := tt -n 260000 --seed 161 $(TRACKERS).yaml
zprime_tracks_varied := zprime -n 24000 --seed 162 $(TRACKERS).yaml
multijet_tracks_varied := multijet -n 12000 --seed 163 $(TRACKERS)_multijet.yaml
tt_tracks_calibration := tt -n 40000 --tracks --seed 165
upsilon := upsilon4s -n 360000 --seed 105 --settings processors/generation/skim_training.yaml
ttH_particle := ttH -n 800000 --no-detector --seed 109
ttH_particle_more := ttH -n 450000 --no-detector --seed 118
tttt_1 := $(WORK)/tttt.lhe --no-detector --seed 111
tttt_2 := $(WORK)/tttt.lhe --no-detector --seed 112
dilepton := tt-dilepton -n 120000 --seed 113
ttDM_100 := ttDM -n 60000 --seed 114
dilepton_more := tt-dilepton -n 200000 --seed 123
ttDM_100_more := ttDM -n 80000 --seed 124
VARIED := --settings processors/generation/varied_detector
TT_SEEDS := 171 172 173 174 175 176 177 178 181 182
SOFTER_SEEDS := 186 187 188
$(foreach seed,$(TT_SEEDS),$(eval tt_varied_$(seed) := tt -n 100000 --seed $(seed) $(VARIED).yaml))
$(foreach seed,$(SOFTER_SEEDS),$(eval tt_softer_$(seed) := tt -n 100000 --seed $(seed) $(VARIED)_softer_shower.yaml))
heavy_varied := tt-heavy -n 40000 --seed 191 $(VARIED).yaml
dilepton_varied_1 := tt-dilepton -n 100000 --seed 192 $(VARIED).yaml
dilepton_varied_2 := tt-dilepton -n 100000 --seed 193 $(VARIED).yaml
ttH_varied := ttH -n 80000 --seed 194 $(VARIED).yaml

.PHONY: models demo-samples
.SECONDARY:

models: $(SHIPPED:%=model-%)

model-%: $(WORK)/%.onnx
	cp $< hepreco/models/

demo-samples: .venv/dev
	$(HEPRECO) generate tt -n 3000 --seed 301 -o hepreco/samples/tt.root
	$(HEPRECO) generate tt -n 1500 --seed 302 -o hepreco/samples/pseudo_data.root

$(WORK)/%.root: | .venv/dev
	$(HEPRECO) generate $($*) -o $@

# $(call sherpa,CARD,EVENTS,SEED), with Sherpa 2.2.
sherpa = mkdir -p $@.run && cd $@.run && cp $(CURDIR)/processors/generation/$1.dat Run.dat \
	&& $(SHERPA) EVENTS=$2 RANDOM_SEED=$3 > log && mv $1.lhe $@

$(WORK)/tttt.lhe:
	$(call sherpa,tttt,160000,110)

$(WORK)/tttt_1.root $(WORK)/tttt_2.root: | $(WORK)/tttt.lhe

# Trains on the ROOT files among the prerequisites, and starts from the model among them, if there is one.
TRAIN = $(HEPRECO) train $(filter %.root,$^) $(addprefix --start-from ,$(filter %.onnx,$^)) -o $@
OWN_SETTINGS = --settings processors/training/$(basename $(@F)).yaml

$(WORK)/cpt-first.onnx: $(WORK)/tt.root $(WORK)/ttH.root
$(WORK)/cpt-second.onnx: $(WORK)/tt.root $(WORK)/ttH.root $(WORK)/cpt-first.onnx
$(WORK)/cpt-ttH-first.onnx: $(WORK)/ttH_particle.root
$(WORK)/cpt-ttH.onnx: $(WORK)/ttH_particle.root $(WORK)/ttH_particle_more.root $(WORK)/cpt-ttH-first.onnx
$(WORK)/cpt-ttH-wide.onnx: $(WORK)/ttH_particle.root $(WORK)/cpt-ttH-first.onnx
$(WORK)/cpt-tttt.onnx: $(WORK)/tttt_1.root $(WORK)/tttt_2.root $(WORK)/cpt-ttH-first.onnx
$(WORK)/gn2.onnx $(WORK)/deep_sets.onnx: $(patsubst %,$(WORK)/%_tracks_varied.root,tt zprime multijet)
$(WORK)/gn2.onnx: | $(WORK)/tt_tracks_calibration.root
$(WORK)/gn1.onnx: $(WORK)/tt_tracks.root $(WORK)/zprime_tracks.root
$(WORK)/filter-upsilon4s-first.onnx: $(WORK)/upsilon.root
$(WORK)/filter-upsilon4s.onnx: $(WORK)/upsilon.root $(WORK)/filter-upsilon4s-first.onnx

# The shipped cpt's start differs from a remade cpt-third: it had about an hour, on 770,000 further events of detectors
# that varied less, and its first two stages saw events without spin correlations.
$(WORK)/cpt-third.onnx: $(patsubst %,$(WORK)/tt_varied_%.root,$(TT_SEEDS)) $(WORK)/cpt-second.onnx \
	| $(WORK)/heavy_varied.root $(WORK)/dilepton_varied_1.root
$(WORK)/cpt.onnx: $(patsubst %,$(WORK)/tt_varied_%.root,$(TT_SEEDS)) $(patsubst %,$(WORK)/tt_softer_%.root,$(SOFTER_SEEDS)) \
	$(WORK)/tt_tracks_varied.root $(WORK)/ttH_varied.root $(WORK)/cpt-third.onnx | $(WORK)/dilepton_varied_2.root $(WORK)/dilepton.root
$(WORK)/cpt-third.onnx $(WORK)/cpt.onnx $(WORK)/gn2.onnx:
	cp processors/training/$(basename $(@F)).yaml $(WORK)
	$(TRAIN) --settings $(basename $@).yaml

$(WORK)/ttdm.onnx: $(WORK)/ttDM_100.root $(WORK)/ttDM_100_more.root | $(WORK)/dilepton.root $(WORK)/dilepton_more.root
	$(TRAIN) $(OWN_SETTINGS) $(addprefix --background ,$(filter %.root,$|))

$(WORK)/%.onnx:
	$(TRAIN) $(OWN_SETTINGS)
